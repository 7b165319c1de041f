site_name: eout
site_description: Learn from a table, and say how wrong the model will be on new rows.
theme:
  name: readthedocs
  highlightjs: false  # It would be fetched from another site.
  navigation_depth: 2
extra_css: [site/tables.css]
hooks: [docs/site/hooks.py]
exclude_docs: |
  site/hooks.py
  __pycache__/
site_dir: dist/site
plugins: [search]
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Start:
      - About: index.md
      - tutorial.md
      - glossary.md
  - Recipes:
      - Churn: recipes/churn.md
      - Credit scoring: recipes/credit-scoring.md
      - Forecasting: recipes/forecasting.md
      - Insurance claims: recipes/insurance-claims.md
      - recipes/text.md
      - recipes/many-columns.md
      - recipes/your-own-model.md
      - recipes/deploying.md
      - Monitoring: recipes/monitoring.md
      - recipes/homework.md
  - The study:
      - Commands and options: command.md
      - How a model is chosen: study.md
      - trust.md
      - sealing.md
      - leakage.md
      - Time series: time-series.md
      - counts.md
      - text.md
      - readable.md
      - explanations.md
  - Data:
      - tables.md
      - values.md
      - scale.md
      - privacy.md
  - Models at work:
      - scoring.md
      - monitoring.md
      - export.md
      - deploying.md
      - model-file.md
  - Estimators:
      - Overview: estimators.md
      - linear-regression.md
      - Linear classification: linear-classification.md
      - neighbors.md
      - kernel.md
      - trees.md
      - ensembles.md
      - unsupervised.md
      - lessons.md
  - Figures:
      - benchmarks.md
      - benchmark-results.md
  - Contributing:
      - architecture.md
      - internals/solvers.md
      - internals/simd.md
      - internals/spin-pool.md
      - internals/dask-boosting.md
