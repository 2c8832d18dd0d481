"""The review page, built from the files of a run folder: as report.html, and as `nlc review` serves it."""
