MOVED: dict[str, str] = {
    "commands.audit": "cli.audit",
    "commands.import_logs": "cli.import_logs",
    "commands.pin": "cli.pin",
    "report.findings.audit": "analysis.audit_text",
}
