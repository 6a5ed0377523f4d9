"""The benchmarks. Run `python -m restride.bench --help`; every module here is private."""
