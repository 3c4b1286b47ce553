# These scripts run only against the releases that they name.
collect_ignore_glob = ["make_*.py"]
