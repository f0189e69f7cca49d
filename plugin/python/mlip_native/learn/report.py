"""Adds the rounds to the report of the latest fit."""

from typing import Any

from .convergence import worst_error

REPORT = "report.html"
HEADING_END = b"</h1>"
HEADER = (
    "<h2>Rounds of learning</h2>"
    "<p>Each round explores with the potential of the round before. The error on its new labels is therefore"
    " that on unseen, difficult frames. The expected error is that of the worst structure."
    " The rest of this page is about the last fit.</p>"
    "<table><tr><th><th colspan=4>MD<th colspan=3>Labels<th colspan=2>Force error, % of the forces"
    "<th>Validation<th>"
    "<tr><th>Round<th>Frames<th>Outside the data<th>Greatest novelty<th>Blow-ups<th>New<th>Failed<th>In all"
    "<th>Expected in MD<th>On new labels<th>Force RMSE, meV/Å<th>Seconds"
)
OUTCOMES = {
    "converged": "The last round's MD stayed within the data, so the job has converged.",
    "limit": "<strong>Warning:</strong> the job reached its limit of labels, and has not converged.",
}
UNFINISHED = "<strong>Warning:</strong> the job has not converged yet."


def _cell(value: float | None, decimals: int = 0, unit: float = 1) -> str:
    return "<td>–" if value is None else f"<td>{unit * value:.{decimals}f}"


def _percentage(forces: dict[str, Any]) -> str:
    is_known = forces.get("force_rms") and forces.get("force_rmse") is not None
    return _cell(forces["force_rmse"] / forces["force_rms"] if is_known else None, 1, 100)


def _row(entry: dict[str, Any], n_labels: int) -> str:
    explored = entry.get("explored") or {}
    valid = entry.get("errors", {}).get("valid", {})
    cells = [
        _cell(entry["round"]),
        _cell(explored.get("frames")),
        _cell(explored.get("outside")),
        _cell(explored.get("greatest_novelty"), 2),
        _cell(explored.get("blow_ups")),
        _cell(entry.get("labelled")),
        _cell(entry.get("failed")),
        _cell(n_labels),
        _cell(worst_error(explored) if explored else None, 1, 100),
        _percentage(entry.get("on_new_labels") or {}),
        _cell(valid.get("force_rmse"), 1, 1e3),
        _cell(sum(entry["seconds"].values())),
    ]
    return "\n<tr>" + "".join(cells)


def with_rounds(page: bytes, rounds: list[dict[str, Any]]) -> bytes:
    """`rounds` are those of rounds.json."""
    section = HEADER
    n_labels = 0
    for entry in rounds:
        n_labels += entry.get("labelled", 0)
        section += _row(entry, n_labels)
    section += f"</table><p>{OUTCOMES.get(rounds[-1]['stage'], UNFINISHED)}</p><h2>The last fit</h2>"
    return page.replace(HEADING_END, HEADING_END + section.encode(), 1)
