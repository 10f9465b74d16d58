from bayes_models.cli import main

raise SystemExit(main())
