"""The output files of an evaluation: scores, metrics, tables and an offline HTML report."""
