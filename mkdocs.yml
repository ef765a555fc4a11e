site_name: nas-gym
strict: true
use_directory_urls: false
validation: {omitted_files: warn, unrecognized_links: warn, anchors: warn}
theme:
  name: material
  font: false
  features: [navigation.tabs, navigation.footer, content.code.copy]
exclude_docs: |
  *.py
  __pycache__/
extra_css: [tables.css]
markdown_extensions:
  - attr_list
  - mkdocs-click
  - pymdownx.highlight
  - pymdownx.superfences
  - pymdownx.snippets: {check_paths: true}
  - toc: {permalink: true, toc_depth: 3}
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [., agents, benchmarks]
          options:
            docstring_options: {warn_unknown_params: false, warn_missing_types: false}
            docstring_section_style: list
            extensions: [docs/signatures.py]
            members: false
            preload_modules: [nas_gym]
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false

nav:
  - Home: index.md
  - Tutorial: tutorial.md
  - How-to:
      - how-to/compare.md
      - how-to/recipes.md
      - how-to/reports.md
      - how-to/stable-baselines3.md
      - how-to/learning-to-search.md
      - how-to/own-network.md
      - how-to/own-task.md
      - how-to/limits-and-fronts.md
      - how-to/known-metrics.md
      - how-to/fidelity.md
      - how-to/past-data-sets.md
      - how-to/text.md
      - how-to/long-searches.md
      - how-to/extending.md
  - Reference:
      - reference/terms.md
      - Environments:
          - reference/environments/index.md
          - reference/environments/nb101.md
          - reference/environments/nb201.md
          - reference/environments/benchmarks.md
          - reference/environments/nastable.md
          - reference/environments/generated.md
          - reference/environments/learntosearch-v1.md
          - reference/environments/learntosearch.md
      - reference/agents.md
      - reference/bayes.md
      - reference/wrappers.md
      - reference/objective.md
      - reference/networks.md
      - reference/text.md
      - reference/runs.md
      - reference/reports.md
      - reference/data.md
      - reference/commands.md
      - Python:
          - reference/python/running.md
          - reference/python/searches.md
          - reference/python/agents.md
          - reference/python/extending.md
          - reference/python/data.md
      - reference/examples.md
      - reference/citations.md
  - Results:
      - results/leaderboard.md
      - results/learning.md
      - results/features.md
      - results/papers.md
      - results/text.md
      - results/speed.md
  - Contributing: contributing.md
