"""Refuse a tool without a name, where `tool_choice` names one.

vLLM looks for the chosen tool before pydantic has checked the list, and the answer is a 500.
"""

from vllm.exceptions import VLLMValidationError

from ..bodies import Body, check_bodies, objects_in


def install() -> None:
    check_bodies(check_names)


def check_names(body: Body) -> None:
    choice = body.get("tool_choice")
    if isinstance(choice, dict) and "function" in choice and "messages" in body:
        for tool in objects_in(body.get("tools")):
            if not isinstance(function := tool.get("function"), dict) or "name" not in function:
                raise VLLMValidationError("Each tool needs a function.name.", parameter="tools")
