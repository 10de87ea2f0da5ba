"""Guesses from a column's name that it holds personal data. It never looks at a value."""

import re

_PEOPLE = "patient|person|customer|client|member|employee|contact|user|mother|father|guardian|kin"
_PERSONAL = re.compile(
    rf"""
    ^name$
    | (^|_)(
        (first|last|middle|full|given|family|maiden|sur|fore|nick|[fl]|pat|pt|{_PEOPLE})_?name
      | ssn | social_?security | mrn | medical_?record | nhs_?(no|num|number) | npi | passport
      | (patient|pat|national|tax|insurance|member|beneficiary|device)_?(id|no|num|number)
      | (account|card|policy|serial)_?(no|num|number) | credit_?card | iban | drivers?_?licen[cs]e
      | licen[cs]e_?(no|num|number|plate) | dob | dod | birth(day|date|place)? | death_?date
      | date_of_death | e_?mail | (tele|cell)?phone | mobile | fax | address | addr | street | city
      | zip(_?code)? | post(al)?_?code | latitude | longitude | ip(_?addr(ess)?)? | photo
      | fingerprint | password | salary
    )s?\d*(_|$)
    """,
    re.VERBOSE,
)


def looks_personal(column: str) -> bool:
    words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|\W+", "_", column).lower().strip("_")
    return _PERSONAL.search(words) is not None
