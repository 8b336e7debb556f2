"""The JSON report. docs/check.md describes its fields."""

import json

from openreg_tools.check.results import Run, tally

FORMAT_VERSION = 1  # It rises when a field is removed or changes its meaning.


def render(run: Run) -> str:
    report = {
        "format_version": FORMAT_VERSION,
        "device": run.target.device_type,
        "device_count": run.device_count,
        "versions": run.versions,
        "quick": run.quick,
        "only": run.only,
        "shard": run.shard,
        "seconds": round(run.seconds, 3),
        "passed": run.passed,
        "counts": tally(run.rows),
        "stale_expectations": run.stale,
        "checks": [
            {
                "name": row.check.name,
                "area": row.check.area,
                "status": row.status.value,
                "verdict": row.verdict,
                "expected": row.expected,
                "seconds": round(row.seconds, 3),
                "message": row.message,
                "details": row.details,
                "script": row.script,
                "guide": row.check.guide,
            }
            for row in run.rows
        ],
    }
    return json.dumps(report, indent=2) + "\n"
