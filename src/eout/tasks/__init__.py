"""What can be predicted. Everything that differs between classes and kinds of number is asked of a `Task`."""

from eout.tasks.base import Task
from eout.tasks.classification import Classification
from eout.tasks.count import Count
from eout.tasks.regression import Regression

TASKS: dict[str, type[Task]] = {task.name: task for task in (Classification, Regression, Count)}
METRICS = {name: metric for task in TASKS.values() for name, metric in task.metrics.items()}
