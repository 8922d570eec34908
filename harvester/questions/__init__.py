"""Impact, root cause, history, usage and personal data, answered from the store alone. See docs/questions.md."""

from harvester.questions.changes import Change, Version
from harvester.questions.checks import Check
from harvester.questions.describe import Activity, Description
from harvester.questions.diagnosis import Suspect
from harvester.questions.erasure import Erasure, Holder
from harvester.questions.gate import Migration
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
    "Check",
    "Consumer",
    "Description",
    "Erasure",
    "Holder",
    "Migration",
    "Node",
    "Questions",
    "Reached",
    "Reader",
    "Suspect",
    "Tagged",
    "Tags",
    "Trace",
    "UnknownNameError",
    "Unused",
    "Usage",
    "Version",
    "Waste",
]
