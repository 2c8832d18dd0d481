site_name: nlc
site_description: Train classifiers when some labels are wrong, and find the wrong labels.
site_dir: build/site
strict: true
use_directory_urls: false  # so that the site also opens as plain files
hooks: [docs/hooks.py]
exclude_docs: "*.py\n__pycache__/"
watch: [nlc, README.md, CHANGELOG.md, CONTRIBUTING.md]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false  # the site asks no other host for anything
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight]
  palette:
    - {media: "(prefers-color-scheme: light)", scheme: default}
    - {media: "(prefers-color-scheme: dark)", scheme: slate}

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_options: {warn_unknown_params: false}  # a class also documents what it takes through **kwargs
            docstring_section_style: list
            extensions: [docs/comments.py]
            filters: ["!^_"]
            heading_level: 2
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_if_no_docstring: true
            show_root_full_path: false
            show_root_heading: true
            show_source: false

nav:
  - Home: README.md
  - Clean a data set:
      - Guide: guides/clean.md
      - audit.md
      - review.md
      - export.md
      - copies.md
      - faults.md
      - annotators.md
  - Train in your own project:
      - Guide: guides/train.md
      - datasets.md
      - lightning.md
      - cluster.md
      - wandb.md
  - Compare methods:
      - Guide: guides/compare.md
      - choosing.md
      - studies.md
      - results.md
      - speed.md
  - Reproduce the two papers:
      - Guide: guides/reproduce.md
      - papers.md
  - Add a method:
      - Guide: guides/new-method.md
      - architecture.md
      - CONTRIBUTING.md
  - The methods:
      - methods.md
      - relabel.md
      - correction.md
      - baselines.md
  - Reference:
      - outputs.md
      - data.md
      - tables.md
      - Python API:
          - api/auditing.md
          - api/methods.md
          - api/data.md
          - api/running.md
          - api/parts.md
      - glossary.md
      - CHANGELOG.md
