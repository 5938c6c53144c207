"""The schemas that providers are sent."""

import pytest

from common.agent import editor, toolbox
from common.agent.tool import Tool
from judge.review.review import AuditAnswer, ReviewAnswer
from planner.planning.initializer import SkeletonProject
from planner.planning.plan_parts import AddTasks, Plan
from worker.amendments import AmendTask
from worker.model_attempt import GiveUp

COMMON = (toolbox.Bash, toolbox.ReadOutput, toolbox.AskPerson, toolbox.Finish)
ROLES = (editor.Edit, editor.Write, GiveUp, AmendTask, AddTasks, Plan, SkeletonProject)


@pytest.mark.parametrize("arguments", [*COMMON, *ROLES, ReviewAnswer, AuditAnswer])
def test_a_schema_lists_every_argument_with_its_type(arguments):
    def walk(schema):
        assert "type" in schema
        assert set(schema.get("required", ())) <= set(schema.get("properties", ()))
        for inner in (*schema.get("properties", {}).values(), *filter(None, [schema.get("items")])):
            walk(inner)

    schema = Tool("tool", arguments, None).spec.schema

    assert list(schema["properties"]) == list(arguments.__struct_fields__)
    walk(schema)
