"""A plain model of what a user has asked for, and the random histories that are played against it.

A step is a method of `History` that is named in `STEPS`. It does one thing to the world, and notes what that means in
the model. To add a kind of event, write such a method, and give each world the method that it calls.
"""

import random
from dataclasses import dataclass, field

IDS = ("F1", "F2", "F3", "F4")
STEPS = {
    "run": 6,
    "edit_list": 4,
    "give_order": 9,
    "take": 2,
    "revert": 2,
    "commit": 1,
    "amend": 1,
    "clone": 1,
    "praise": 1,
    "approve_on_request": 2,
    "close_request": 1,
    "force_push": 3,
}
ORDERS = ("retry", "hint", "cancel", "approve", "reject", "revise", "revise in vain", "drop")


@dataclass
class Wish:
    file: str  # the one that it makes, which no other feature has
    trouble: str  # none, stuck, asks or doubtful
    state: str = "wanted"  # or landed, blocked, waiting, cancelled, dropped
    order: str | None = None  # revise, revise in vain, drop, praise, or failed
    helped: bool = False  # it has had a word from the user
    approved: bool = False
    has_run: bool = False  # a batch has read it from the list

    @property
    def words(self):
        return f"Make [[{self.file}]] {self.trouble}-{self.file}"

    @property
    def shown(self):
        """As `shown_as` gives it."""
        if self.state == "landed":
            return {None: "passing", "failed": "passing, with a failed order", "drop": "drop"}.get(self.order, "revise")
        return self.state


def shown_as(feature):
    """One word for a feature as `--json` holds it."""
    if feature["state"] == "passing":
        return "passing, with a failed order" if feature.get("blocker") else "passing"
    if feature.get("follow_up"):
        return feature["follow_up"]["action"]
    if feature["state"] == "blocked":
        return "waiting" if feature.get("needs") else "blocked"
    return next((word for word in ("dropped", "cancelled") if feature.get(word)), "wanted")


@dataclass
class History:
    world: object
    seed: int
    wishes: dict = field(default_factory=dict)  # by id in the list
    leaving: list = field(default_factory=list)  # wishes whose drop is ordered, and whose id the list has used again
    branch: dict = field(default_factory=dict)  # by file: how many commits have made it
    users: dict = field(default_factory=dict)  # the same, on the user's own branch
    notes: set = field(default_factory=set)  # the files of the user's own commits
    is_settled: bool = False  # nothing has happened since the last run
    told: list = field(default_factory=list)

    def play(self, length):
        self.random, self.count = random.Random(self.seed), 0
        self.edit_list(), self.edit_list()
        while len(self.told) < length:
            (step,) = self.random.choices(list(STEPS), list(STEPS.values()))
            if what := getattr(self, step)():
                self.told.append(what)
                self.is_settled = step == "run"
                self.check()
        self.told.append(self.run())
        self.is_settled = True
        self.check()

    def check(self):
        story = f"seed {self.seed}: " + "; ".join(self.told)
        for where, states in self.world.states().items():
            listed = {name: state for name, state in states.items() if name in self.wishes}
            wanted = {name: wish.shown for name, wish in self.wishes.items()}
            assert listed == wanted, f"{where} shows {listed}, not {wanted}, after {story}"
        if self.is_settled:
            assert self.world.files() == self.branch | dict.fromkeys(self.notes, 1), story
            self.world.check_settled(self, story)

    def _new_file(self):
        self.count += 1
        return f"f{self.count}x"

    def _some(self, fits):
        names = [name for name, wish in self.wishes.items() if fits(wish)]
        return self.random.choice(names) if names else None

    # The steps. Each returns what it did, or None if it had nothing to do.

    def edit_list(self):
        name = self.random.choice(IDS)
        if (old := self.wishes.get(name)) and old.order == "drop":
            self.leaving.append(old)
        elif old and not old.has_run:
            return None
        trouble = self.random.choice(["none", "none", *self.world.TROUBLES])
        self.wishes[name] = Wish(self._new_file(), trouble)
        self.world.write_list(self.wishes)
        return f"list {name} as {self.wishes[name].words}"

    def run(self):
        for wish in (*self.leaving, *self.wishes.values()):
            wish.has_run = True
            if wish.order == "drop":
                wish.state, wish.order = "dropped", None
                del self.branch[wish.file]
            elif wish.order == "praise":
                wish.order = None
            elif wish.order == "revise":
                wish.order = None
                self.branch[wish.file] += 1
            elif wish.order:
                wish.order = "failed"
            elif wish.state == "wanted":
                self._build(wish)
        self.leaving.clear()
        self.world.run(self.random)
        return "run"

    def _build(self, wish):
        is_through = wish.approved if wish.trouble == "doubtful" else wish.trouble == "none" or wish.helped
        wish.state = "landed" if is_through else "blocked" if wish.trouble == "stuck" else "waiting"
        wish.approved = False
        self.branch |= {wish.file: 1} if is_through else {}

    def give_order(self):
        name, order = self._some(lambda wish: wish.has_run), self.random.choice(ORDERS)
        if name is None or not self.world.has_log:
            return None
        is_obeyed = self._obey(self.wishes[name], order)
        action = {"hint": "retry"}.get(order, order.split()[0])
        comment = {"hint": "my-hint", "reject": "my-hint", "revise": "more", "revise in vain": "in-vain"}.get(order, "")
        assert self.world.order(action, name, comment) == is_obeyed, f"{order} {name}, seed {self.seed}: {self.told}"
        return f"{order} {name}" if is_obeyed else None

    def _obey(self, wish, order):
        is_landed = wish.state == "landed"
        if order in ("retry", "hint") and (wish.order or not is_landed):
            wish.helped |= order == "hint"
            wish.approved &= order == "hint"
            wish.order = "revise in vain" if wish.order == "failed" else wish.order
            wish.state = "landed" if is_landed else "wanted"
        elif order == "cancel" and (wish.order or wish.state in ("wanted", "blocked", "waiting")):
            wish.state, wish.order, wish.approved = "landed" if is_landed else "cancelled", None, False
        elif order in ("approve", "reject") and (wish.state, wish.trouble) == ("waiting", "doubtful"):
            wish.state, wish.approved = "wanted", order == "approve"
        elif order.startswith("revise") and is_landed:
            wish.order = "revise in vain" if wish.order == "revise in vain" else order
        elif order == "drop" and wish.state != "dropped":
            wish.state, wish.order, wish.approved = ("landed", "drop", False) if is_landed else ("dropped", None, False)
        else:
            return False
        return True

    def praise(self):
        """A reviewer's comment on a line asks for nothing."""
        name = self._some(lambda wish: wish.state == "landed" and wish.order is None)
        if name is None or not self.world.has_log:
            return None
        self.wishes[name].order = "praise"
        assert self.world.comment("revise", name, self._new_file(), is_fresh=True)
        return f"praise {name}"

    def approve_on_request(self):
        """The comment was written either below the announcement of what waits, or above it."""
        name = self._some(lambda wish: (wish.state, wish.trouble) == ("waiting", "doubtful"))
        if name is None:
            return None
        is_fresh = self.random.random() < 0.5
        is_obeyed = is_fresh and self._obey(self.wishes[name], "approve")
        assert self.world.comment("approve", name, self._new_file(), is_fresh) == is_obeyed, self.told
        return f"approve {name} on the request" + " too early" * (not is_fresh)

    def close_request(self):
        """The request that offers all untaken work is closed without a merge."""
        landed = {name: wish for name, wish in self.wishes.items() if wish.state == "landed"}
        offered = {name: wish for name, wish in landed.items() if self.users.get(wish.file) != self.branch[wish.file]}
        if not (self.is_settled and offered):
            return None
        for wish in offered.values():
            self._obey(wish, "drop")
        self._new_file()
        self.world.close_request(self.count, landed)
        return "close the request"

    def force_push(self):
        """A colleague cuts the newest work off the request's branch, and the next run finds that."""
        file = self.is_settled and self.world.newest_work()
        name = self._some(lambda wish: wish.file == file and wish.shown == "passing" and self.branch[file] == 1)
        if name is None or file in self.users:
            return None
        self.wishes[name].state = "dropped"
        del self.branch[file]
        self.world.force_out(name, self._new_file(), self.random)
        return f"force {name} out"

    def take(self):
        if not self.is_settled or self.users == self.branch:
            return None
        how = self.random.choice(["merge", "squash", "rebase"])
        self.world.take(how)
        self.users = dict(self.branch)
        return how

    def revert(self):
        name = self._some(lambda wish: wish.state == "landed" and self.users.get(wish.file) == self.branch[wish.file])
        if name is None:
            return None
        wish = self.wishes[name]
        wish.state, wish.order = "dropped", None
        del self.users[wish.file], self.branch[wish.file]
        self.world.revert(wish.file)
        return f"revert {name}"

    def commit(self):
        self.notes.add(file := self._new_file())
        self.world.commit(file)
        return f"commit {file}"

    def amend(self):
        """The user's last commit, if it is a note of theirs, now adds another file instead."""
        if (old := self.world.last_note()) is None:
            return None
        self.notes ^= {old, file := self._new_file()}
        self.world.amend(old, file)
        return f"amend {old} to {file}"

    def clone(self):
        """The branch holds all that has landed. What was said, and work that waits, stay behind in the log."""
        if not self.is_settled or any(wish.state == "waiting" for wish in self.wishes.values()):
            return None
        self.world.clone()
        for wish in self.wishes.values():
            wish.helped = False
        return "clone"
