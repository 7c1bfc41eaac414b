"""One self-contained HTML page, which loads nothing and runs nothing."""

import base64
import html
import io
import platform
import warnings
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from typing import Any

from cflstat._base.version import VERSION
from cflstat.report.chart import Chart
from cflstat.report.sheets import Sheet, facts
from cflstat.report.tables import as_html

Section = Sequence[Sheet | Chart]

_PAGE = """<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy"
 content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<style>
body {{ font: 16px/1.5 system-ui, sans-serif; color: #1a1a1a; background: #fff;
  max-width: 66rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: break-word; }}
h2 {{ margin-top: 2.5rem; border-bottom: 1px solid #ccc; }}
h3, figcaption {{ font-size: 1rem; font-weight: 600; margin: 1.5rem 0 0.4rem; }}
nav a {{ margin-right: 0.8rem; color: #0060a0; white-space: nowrap; }}
table {{ border-collapse: collapse; font-size: 0.92rem; font-variant-numeric: tabular-nums;
  border-top: 2px solid #333; border-bottom: 2px solid #333; }}
th, td {{ padding: 0.2rem 0.7rem; text-align: left; vertical-align: top; }}
th {{ border-bottom: 1px solid #333; }}
td[style*=right] {{ white-space: nowrap; }}
div + p, div + p + p, div + p + p + p {{ font-size: 0.9rem; color: #444; margin: 0.4rem 0; }}
figure {{ margin: 0; }} img {{ max-width: 100%; }}
@media print {{ nav {{ display: none; }} figure, table {{ break-inside: avoid; }} }}
</style></head><body>
<h1>{title}</h1>
<nav>{links}</nav>
{body}
</body></html>
"""


def page(title: str, sections: Mapping[str, Section]) -> bytes:
    filled = [(name, parts) for name, parts in sections.items() if parts]
    links = (f'<a href="#s{at}">{name}</a>' for at, (name, _) in enumerate(filled))
    body = (
        f'<section id="s{at}"><h2>{name}</h2>\n{"".join(map(_part, parts))}</section>'
        for at, (name, parts) in enumerate(filled)
    )
    text = _PAGE.format(title=html.escape(title), links=" ".join(links), body="\n".join(body))
    return text.encode()


def versions(seed: int, made_by: str = VERSION) -> Sheet:
    libraries = ("numpy", "pandas", "scipy", "scikit-learn", "torch")
    return facts(
        "",
        {
            "Seed": str(seed),
            "cflstat": made_by,
            "Python": platform.python_version(),
            "Libraries": ", ".join(f"{name} {version(name)}" for name in libraries),
        },
    )


def _part(part: Sheet | Chart) -> str:
    if isinstance(part, Sheet):
        return as_html([part]) + "\n"
    from matplotlib import rc_context

    from cflstat.report.plots import SETTINGS_LOCK, draw

    # As text, labels are set by the browser, which has fonts for every script.
    style: Any = {"svg.hashsalt": "cflstat", "svg.fonttype": "none"}
    with SETTINGS_LOCK, rc_context(style), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")
        draw(part, managed=False).savefig(
            file := io.BytesIO(), format="svg", metadata={"Date": None}
        )
    source, title = base64.b64encode(file.getvalue()).decode(), html.escape(part.title)
    return (
        f"<figure><figcaption>{title}</figcaption>"
        f'<img alt="{title}" src="data:image/svg+xml;base64,{source}"></figure>\n'
    )
