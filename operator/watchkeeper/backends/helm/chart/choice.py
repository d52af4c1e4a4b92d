"""The chart of one step, or those among which its expression chooses."""

from pathlib import Path

from watchkeeper.backends.helm.chart.folder import ChartFolder
from watchkeeper.backends.helm.declaration import Chart
from watchkeeper.controller.evaluation import Evaluator
from watchkeeper.project.expressions import ExpressionError
from watchkeeper.project.watches.problems import quote
from watchkeeper.support.errors import UserError, abridged

_CHOICES_NAMED = 10


class Charts:
    def __init__(self, content: Chart, location: str) -> None:
        """Raises UserError."""
        self._content = content
        self._location = location
        self.folders = {name: self._open(path) for name, path in content.choices().items()}

    async def chosen(self, evaluator: Evaluator) -> ChartFolder:
        """What the expression gives is only looked up, and is never used as a path."""
        if self._content.choice is None:
            return next(iter(self.folders.values()))
        name = str(await evaluator.evaluate(self._content.choice)).strip().removeprefix("./")
        if name not in self.folders:
            choices = self._content.choices()  # A chart may have been added during `up local`.
            if name not in choices:
                listed = ", ".join(abridged(list(choices), _CHOICES_NAMED))
                raise ExpressionError(f"chart: {quote(name)} is none of the charts to choose from: {listed}")
            self.folders[name] = self._open(choices[name])
        return self.folders[name]

    def _open(self, path: Path) -> ChartFolder:
        try:
            return ChartFolder(path, self._content.project)
        except OSError as error:
            raise UserError(f"{self._location}: cannot read the chart: {error}") from error
