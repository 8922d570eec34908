"""Impact, root cause, history, usage and personal data, answered from the store alone. See docs/questions.md."""

from harvester.questions.changes import Change, Version
from harvester.questions.describe import Activity, Description
from harvester.questions.names import UnknownNameError
from harvester.questions.nodes import Node
from harvester.questions.questions import Questions
from harvester.questions.tags import Tagged, Tags
from harvester.questions.trace import Blind, Consumer, Reached, Trace
from harvester.questions.usage import Reader, Unused, Usage, Waste

__all__ = [
    "Activity",
    "Blind",
    "Change",
    "Consumer",
    "Description",
    "Node",
    "Questions",
    "Reached",
    "Reader",
    "Tagged",
    "Tags",
    "Trace",
    "UnknownNameError",
    "Unused",
    "Usage",
    "Version",
    "Waste",
]
