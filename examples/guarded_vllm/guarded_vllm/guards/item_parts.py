"""Give the model every part of an earlier answer or reasoning in a response's input.

vLLM keeps the first part of such an item, and drops the others without a word.
"""

from ..bodies import Body, check_bodies, objects_in


def install() -> None:
    check_bodies(join_parts)


def join_parts(body: Body) -> None:
    for item in objects_in(body.get("input")):
        if item.get("role") == "assistant" or item.get("type") == "reasoning":
            parts = objects_in(item.get("content"))
            texts = [each for each in parts if isinstance(each.get("text"), str)]
            if texts[1:] and len(texts) == len(item["content"]):
                item["content"] = [{**texts[0], "text": "".join(each["text"] for each in texts)}]
