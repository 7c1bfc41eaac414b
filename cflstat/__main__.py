from cflstat.cli import main

raise SystemExit(main())
