"""A fit: its settings, its description and its rows, around its model and its findings."""

from cflstat.learn.model import Information
from cflstat.learn.task import Options
from cflstat.macrostates.records import Description, FitRecord, Rows, RuleTable, Settings
from cflstat.saving.archive import Tree
from cflstat.saving.schema import data
from cflstat.saving.schema.findings import read_findings, write_findings
from cflstat.saving.schema.model import read_model, write_model
from cflstat.saving.schema.notes import read_note, write_note
from cflstat.saving.schema.scores import read_scores, write_scores
from cflstat.saving.schema.values import (
    optional,
    optional_tuple,
    read_frame,
    read_index,
    write_frame,
    write_index,
)


def write_fit(record: FitRecord) -> Tree:
    return {
        "fitted_by": record.version,
        "settings": _write_settings(record.settings),
        "description": _write_description(record.description),
        "model": optional(write_model, record.model),
        "findings": optional(write_findings, record.findings),
        "rows": optional(_write_rows, record.rows),
    }


def read_fit(tree: Tree) -> FitRecord:
    return FitRecord(
        version=tree["fitted_by"],
        settings=_read_settings(tree["settings"]),
        description=_read_description(tree["description"]),
        model=optional(read_model, tree["model"]),
        findings=optional(read_findings, tree["findings"]),
        rows=optional(_read_rows, tree["rows"]),
    )


def _write_settings(settings: Settings) -> Tree:
    options = settings.options
    return {
        "formula": data.write_formula(settings.formula),
        "study": data.write_study(settings.study),
        "target": settings.target,
        "seed": settings.seed,
        "k": options.k,
        "epsilon": options.epsilon,
        "deviation": options.deviation,
        "bins": options.bins,
        "binning": options.binning,
        "partitioner": options.partitioner,
        "device": options.device,
        "n_jobs": options.n_jobs,
        "user_objects": settings.custom,
    }


def _read_settings(tree: Tree) -> Settings:
    options = Options(
        k=tree["k"],
        epsilon=tree["epsilon"],
        deviation=tree["deviation"],
        bins=tree["bins"],
        binning=tree["binning"],
        learner=None,
        partitioner=tree["partitioner"],
        device=tree["device"],
        n_jobs=tree["n_jobs"],
    )
    return Settings(
        formula=data.read_formula(tree["formula"]),
        study=data.read_study(tree["study"]),
        options=options,
        target=tree["target"],
        seed=tree["seed"],
        custom=tuple(tree["user_objects"]),
    )


def _write_description(description: Description) -> Tree:
    return {
        "macrostates": description.k,
        "row_account": data.write_account(description.account),
        "clusters": description.clusters,
        "table_partitions": description.partitions,
        "outcomes": description.outcomes,
        "outcome_levels": description.outcome_levels,
        "profile": write_frame(description.profile),
        "standard_deviations": description.spread,
        "disclosive": description.personal,
        "rules": _write_rules(description.rules),
        "information": optional(_write_information, description.information),
        "notes": [write_note(note) for note in description.notes],
        "outcome_digests": description.outcome_digests,
        "row_tally": description.tally,
        "cluster_tally": description.cluster_tally,
    }


def _read_description(tree: Tree) -> Description:
    return Description(
        k=tree["macrostates"],
        account=data.read_account(tree["row_account"]),
        clusters=tree["clusters"],
        partitions=tree["table_partitions"],
        outcomes=tuple(tree["outcomes"]),
        outcome_levels=tuple(map(optional_tuple, tree["outcome_levels"])),
        profile=read_frame(tree["profile"]),
        spread=tree["standard_deviations"],
        personal=tree["disclosive"],
        rules=_read_rules(tree["rules"]),
        information=optional(_read_information, tree["information"]),
        notes=tuple(map(read_note, tree["notes"])),
        outcome_digests=tuple(tree["outcome_digests"]),
        tally=tree["row_tally"],
        cluster_tally=tree["cluster_tally"],
    )


def _write_rules(rules: RuleTable) -> Tree:
    return {
        "table": write_frame(rules.table),
        "agreement": rules.agreement,
        "undescribed": rules.undescribed,
    }


def _read_rules(tree: Tree) -> RuleTable:
    return RuleTable(
        table=read_frame(tree["table"]),
        agreement=tree["agreement"],
        undescribed=tuple(tree["undescribed"]),
    )


def _write_information(information: Information) -> Tree:
    return {
        "covariates_predict": information.signal,
        "share_kept": information.kept,
        "varies_within": information.sliced,
    }


def _read_information(tree: Tree) -> Information:
    return Information(
        signal=tree["covariates_predict"], kept=tree["share_kept"], sliced=tree["varies_within"]
    )


def _write_rows(rows: Rows) -> Tree:
    return {
        "index": write_index(rows.index),
        "sample": data.write_sample(rows.sample),
        "labels": rows.labels,
        "out_of_fold_labels": rows.out_of_fold,
        "held_out_labels": rows.held_out,
        "scores": optional(write_scores, rows.scores),
    }


def _read_rows(tree: Tree) -> Rows:
    return Rows(
        index=read_index(tree["index"]),
        sample=data.read_sample(tree["sample"]),
        labels=tree["labels"],
        out_of_fold=tree["out_of_fold_labels"],
        held_out=tree["held_out_labels"],
        scores=optional(read_scores, tree["scores"]),
    )
