"""The commands. Only this package prints or exits.

Each command imports its heavy modules when it runs, which keeps `--help` quick and lets
`--threads` take effect before any thread pool starts.
"""
