name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-latest
    container: python:3.12  # .ci/run installs browsers with apt-get, as root
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v4
      - run: .ci/run
