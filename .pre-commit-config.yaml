# The quick part of `make lint`. The tools are those of .venv, so that the two agree.
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: .venv/bin/ruff check --fix --force-exclude
        language: system
        types_or: [python, jupyter]
      - id: ruff-format
        name: ruff format
        entry: .venv/bin/ruff format --force-exclude
        language: system
        types_or: [python, jupyter]
      - id: imports
        name: the order of imports
        entry: .venv/bin/lint-imports --no-cache
        language: system
        files: ^nlc/.*\.py$
        pass_filenames: false
