from datetime import datetime

import pytest

from greenline.models.resets import reset_time

NOW = datetime.fromisoformat("2026-12-30T22:00Z").timestamp()


@pytest.mark.parametrize(
    ("words", "reset"),
    [
        ("You've hit your session limit · resets 3am (Europe/Berlin)", "2026-12-31T02:00Z"),
        ("Weekly limit reached ∙ resets Jan 2 at 9:30pm (UTC)", "2027-01-02T21:30Z"),
        ("Claude AI usage limit reached|1798675200", "2026-12-31T00:00Z"),
        ("or try again at Jan 3rd, 2027 12:05 AM UTC.", "2027-01-03T00:05Z"),
        ("Try again in 1 day 2 hours 5 minutes.", "2027-01-01T00:05Z"),
        ("Your quota will reset after 1h2m3s.", "2026-12-30T23:02:03Z"),
        ("You will regain access on 2027-01-01 at 00:00 UTC.", "2027-01-01T00:00Z"),
        ("resets at 2026-12-31T01:00:00+01:00", "2026-12-31T00:00Z"),
        *((words, None) for words in ("Credit is too low", "retry 3 of 5", "resets 99:00", "resets 3pm (No/Where)")),
        ("Weekly limit reached · resets Mon 12:00am (UTC)", "2027-01-04T00:00Z"),
        ("resets Wednesday at 9am (UTC)", "2027-01-06T09:00Z"),
        ("resets 9:58pm (UTC)", None),
    ],
)
def test_the_time_of_a_reset_is_read_from_a_programs_words(words, reset):
    assert reset_time(words, NOW) == (reset and datetime.fromisoformat(reset).timestamp())
