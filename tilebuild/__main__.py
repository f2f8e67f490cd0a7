from tilebuild.cli.main import main

raise SystemExit(main())
