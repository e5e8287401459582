"""The batch run: notebook catalog, run plan, papermill execution, index and HTML report."""
