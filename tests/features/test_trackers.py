import pytest

from greenline.errors import Refusal
from greenline.features.mapping import further_text
from greenline.gate.commands.hidden_steps import hidden_steps
from tests.features.lists import read


def states(listed):
    return {each.title: each.state for each in listed.features}


def needs(listed):
    return {each.id: each.depends_on for each in listed.features}


def test_the_cards_of_a_trello_board_are_the_features(tmp_path):
    board = {
        "id": "b",
        "name": "Shop",
        "lists": [
            {"id": "a", "name": "To Do"},
            {"id": "b", "name": "Done"},
            {"id": "c", "name": "Old", "closed": True},
        ],
        "cards": [
            {"id": "x", "idShort": 1, "name": "Cart", "idList": "b"},
            {"id": "y", "idShort": 2, "name": "Pay", "desc": "Depends on #1.", "idList": "a"},
            {"id": "z", "idShort": 3, "name": "Fax", "idList": "a", "closed": True},
            {"id": "w", "idShort": 4, "name": "Telex", "idList": "c"},
        ],
        "checklists": [{"idCard": "y", "checkItems": [{"name": "By card"}]}],
    }
    listed = read(tmp_path, board)
    assert (listed.dialect, states(listed)) == ("Trello", {"Cart": "passing", "Pay": "not_started"})
    assert needs(listed)["2"] == ("1",) and listed.features[1].behavior.endswith("- By card")
    assert "3, 4: left out, as it is archived" in "".join(listed.warnings)


@pytest.mark.parametrize(
    "export",
    [
        "Card ID,Card Name,List Name,Archived\na,Cart,Done,false\nb,Pay,To Do,false\nc,Fax,To Do,true",
        "ID,Work Item Type,Title 1,Title 2,State\n1,Feature,Shop,,New\n2,User Story,,Cart,Closed\n3,Bug,,Pay,New",
        "Titel;Status;Priorität\nCart;Erledigt;Hoch\nPay;Offen;Niedrig",
        "Summary,Issue key,Issue id,Issue Type,Status,Parent\n"
        "Shop,S-1,7,Epic,To Do,\nCart,S-2,8,Story,Done,7\nPay,S-3,9,,,7",
        "ID,Title,Status,Archived\nS-1,Cart,Done,\nS-2,Pay,Todo,\nS-3,Fax,Todo,Mon Mar 02 2026 10:00:00 GMT+0000",
        "Task ID,Completed At,Name\n1,2026-03-02,Cart\n2,,Pay",
    ],
    ids=["Trello", "Azure DevOps", "German", "Jira", "Linear", "Asana"],
)
def test_an_export_gives_its_work_and_nothing_else(tmp_path, export):
    assert states(read(tmp_path, export, "list.csv")) == {"Cart": "passing", "Pay": "not_started"}


def test_an_epic_stands_for_its_stories(tmp_path):
    rows = "id,title,type,parent,depends on\nA,Base,,,\nE,Shop,Epic,,A\nB,Cart,,E,E\nC,Pay,,E,\nD,Ship,,,E"
    listed = read(tmp_path, rows, "list.csv")
    assert needs(listed) == {"A": (), "B": ("A",), "C": ("A",), "D": ("B", "C")}
    assert "Shop" in further_text(listed.features[1])


def test_an_archived_item_holds_what_depends_on_it_unless_it_is_done(tmp_path):
    rows = "id,title,status,archived,depends on\nA,Cart,done,yes,\nB,Fax,todo,yes,\nC,Pay,todo,,A B"
    assert states(read(tmp_path, rows, "list.csv")) == {"Cart": "passing", "Fax": "blocked", "Pay": "not_started"}


def test_an_export_with_no_titles_is_refused_in_one_line(tmp_path):
    with pytest.raises(Refusal) as refusal:
        read(tmp_path, {"issues": [{"key": f"S-{n}", "fields": {"summary": "Cart"}} for n in range(3)]})
    [fault] = refusal.value.faults
    assert "none of the fields `key`, `fields` says what to build" in fault


def test_what_may_be_misread_is_named(tmp_path):
    listed = read(tmp_path, "title;estimate\nCafé;1.200".encode("cp1252"), "list.csv")
    assert (listed.features[0].title, listed.features[0].estimate) == ("Café", None)
    assert "windows-1252" in listed.warnings[0] and "thousands" in listed.warnings[1]


LONG = "A late loan shows its fee on the page of the loan and in the letter to"


@pytest.mark.parametrize(
    ("item", "behavior"),
    [
        ("Sizes are rounded, so 999999\n  gives 1.0 MB.", "Sizes are rounded, so 999999 gives 1.0 MB."),
        (f"{LONG}\n  Berlin\nand Rome.\n  In cents.", f"{LONG} Berlin and Rome.\n\nIn cents."),
        ("Log in\n  Users give a password.", "Log in\n\nUsers give a password."),
        (f"{LONG}\n  verify: `make fee`", LONG),
        ("Log in (verify: `make\n  login`)", "Log in"),
    ],
)
def test_a_wrapped_item_is_one_sentence(tmp_path, item, behavior):
    assert read(tmp_path, f"- [ ] {item}\n", "TODO.md").features[0].behavior == behavior


@pytest.mark.parametrize(
    ("words", "outcome"),
    [
        ("Pay. Depends on F1.", "link"),
        ("Pay\n  - This is urgent. Blocked by **F1**, sadly", "link"),
        ("Pay once F1 is done", "warning"),
        ("Pay, which depends on F1", "warning"),
        ("Pay\n  - Note: needs F1 first", "warning"),
        ("Pay. Depends on the cart.", "warning"),
        ("Pay after 3 tries, as the fee depends on the day", "nothing"),
    ],
)
def test_words_that_name_a_dependency_become_a_link_or_a_warning(tmp_path, words, outcome):
    listed = read(tmp_path, f"- [ ] F1: Cart\n- [ ] 3. Tax\n- [ ] F2: {words}\n", "TODO.md")
    assert needs(listed)["F2"] == (("F1",) if outcome == "link" else ())
    assert any("sets no order" in warning for warning in listed.warnings) == (outcome == "warning")


@pytest.mark.parametrize(
    ("command", "hidden"),
    [
        ("ruff check .; pytest", ["ruff check ."]),
        ("npm run lint\nnpm test", ["npm run lint"]),
        ("(mypy || true) && pytest", ["mypy"]),
        ("cd web; npm test", []),
        ("set -e; mypy; pytest", []),
        ("mypy || exit 1; pytest", []),
        ("pytest; code=$?; rm -f db; exit $code", []),
        ("(make clean || true) && make test", []),
    ],
)
def test_a_step_whose_failure_is_hidden_is_named(command, hidden):
    assert hidden_steps(command) == hidden
