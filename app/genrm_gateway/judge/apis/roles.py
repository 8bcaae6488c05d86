"""The texts that a GenRM takes after the conversation, under the names `principle`, `response_1` and `response_2`.

Its own chat template has no place for a reference or a rubric, so they follow the principle.
"""

import json

from genrm_gateway.judge.apis.fence import fence
from genrm_gateway.judge.apis.protocol import Question

REFERENCE_HEADING = "Check the responses against this reference answer. They need not match its wording:"
RUBRIC_HEADING = (
    'Evaluate the responses on each rubric below. In the JSON verdict, give "rubric_evaluations": a list with exactly '
    'one object for each rubric, holding its "rubric_id", "score_1", "score_2" and "ranking".'
)


def texts_by_role(question: Question) -> dict[str, str]:
    guidance = [principle] if (principle := question.principle) else []
    if reference := question.reference:
        guidance.append(f"{REFERENCE_HEADING}\n{fence(reference, 'reference')}")
    # A row that gives only ids has the rubrics' texts in its principle, and is sent as Gym sends it.
    if question.rubric and any(item.text for item in question.rubric):
        guidance.append(RUBRIC_HEADING)
        for item in question.rubric:
            heading = f"rubric_id {json.dumps(item.id)}"
            guidance.append(f"{heading}:\n{fence(item.text, 'rubric')}" if item.text else heading)
    first, second = question.responses
    texts = {"principle": "\n\n".join(guidance)} if guidance else {}
    return texts | {"response_1": first, "response_2": second}
