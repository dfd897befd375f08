"""The train alone. Here a commit is the tuple of the candidates that it holds."""

from hypothesis import given, settings
from hypothesis import strategies as st

from greenline.gate.landing.train import Abandon, Arrive, Check, Return, Stack, Train, Verify


def never(commit):
    return False


class World:
    """Holds the train's jobs, and finishes them in whatever order the test chooses."""

    def __init__(self, fails=never, regresses=never, conflicts=never, checks_at_once=1):
        self.fails, self.regresses, self.conflicts = fails, regresses, conflicts
        self.train, self.jobs, self.branch, self.returned = Train(), [], (), []
        self.train.checks_at_once = checks_at_once
        self.commits, self.verified, self.checked, self.blamed_on = {}, set(), [], {}

    def take(self, actions):
        for action in actions:
            if isinstance(action, Abandon):
                self.jobs.remove(action.job)
            elif isinstance(action, Return):
                ahead = self.blamed_on[action.candidate]
                assert self.branch[: len(ahead)] == ahead, "what it failed on has landed"
                self.returned.append(action.candidate)
            else:
                self.jobs.append(action)
        assert sum(isinstance(job, Check) for job in self.jobs) <= self.train.checks_at_once

    def finish(self, at=0):
        match job := self.jobs.pop(at):
            case Stack(car=car, ahead=ahead):
                commit = self.commits[car] = (*(self.commits[ahead] if ahead else self.branch), car.candidate)
                self.blamed_on[car.candidate] = commit[:-1]
                self.take(self.train.stacked(job, not self.conflicts(commit)))
            case Verify(car=car):
                if ok := not self.fails(self.commits[car]):
                    self.verified.add(self.commits[car])
                self.take(self.train.verified(car, ok))
            case Check(car=car):
                self.checked.append(self.commits[car])
                culprit = next((each for each in self.train.cars if self.regresses(self.commits[each])), None)
                self.take(self.train.checked(car, culprit if self.regresses(self.commits[car]) else None))
            case Arrive(cars=cars):
                for car in cars:
                    assert self.commits[car] in self.verified and self.commits[car][:-1] == self.branch
                    self.branch = self.commits[car]
                assert self.branch in self.checked and not self.regresses(self.branch)
                self.take(self.train.arrived())

    def board(self, names):
        """Offers the candidates, and does all but the checks."""
        for name in names:
            self.take(self.train.offer(name))
        while (at := next((at for at, job in enumerate(self.jobs) if not isinstance(job, Check)), None)) is not None:
            self.finish(at)
        self.take(self.train.depart())
        return self

    def run(self, names=""):
        self.board(names)
        while self.jobs:
            self.finish()
            self.board("")
        return self


def test_one_check_serves_a_whole_train():
    world = World().run("abcdefgh")
    assert (world.branch, len(world.checked)) == (tuple("abcdefgh"), 1)


def test_those_behind_a_car_that_fails_are_stacked_again_without_it():
    for trouble in ("fails", "regresses", "conflicts"):
        world = World(**{trouble: lambda commit: "d" in commit}).run("abcdef")
        assert (world.branch, world.returned) == (tuple("abcef"), ["d"])


def test_a_conflict_with_a_car_that_never_lands_is_nobodys_fault():
    world = World(regresses=lambda commit: "b" in commit, conflicts=lambda commit: {"b", "c"} <= set(commit)).run("abc")
    assert (world.branch, world.returned) == (("a", "c"), ["b"])


def test_a_later_train_is_checked_while_the_first_still_is_and_may_land_both():
    world = World(checks_at_once=2).board("ab").board("cd")
    assert [world.commits[job.car] for job in world.jobs] == [tuple("ab"), tuple("abcd")]
    world.finish(1)
    assert [type(job) for job in world.jobs] == [Arrive]
    assert world.run().branch == tuple("abcd")


def test_a_car_that_was_set_aside_goes_back_with_the_first_landing():
    world = World(conflicts=lambda commit: {"a", "b"} <= set(commit)).board("ab").board("c")
    world.finish()
    world.finish(next(at for at, job in enumerate(world.jobs) if isinstance(job, Arrive)))
    assert (world.branch, world.returned) == (("a",), ["b"])


@settings(max_examples=300)
@given(st.randoms(use_true_random=True))
def test_the_branch_never_reaches_a_commit_that_was_not_verified_and_checked(random):
    names = list("abcdefghijkl")

    def trouble():
        sets = [set(random.sample(names, random.randint(1, 2))) for _ in range(random.randint(0, 2))]
        return lambda commit: any(bad <= set(commit) for bad in sets)

    world, offered, withdrawn = World(trouble(), trouble(), trouble(), random.randint(1, 4)), [], set()
    while len(offered) < len(names) or world.jobs or world.train.cars:
        chance = random.random()
        if len(offered) < len(names) and chance < 0.3:
            offered.append(names[len(offered)])
            world.take(world.train.offer(offered[-1]))
        elif offered and chance > 0.97:
            withdrawn.add(name := random.choice(offered))
            world.take(world.train.withdraw(name))
        elif world.jobs and chance < 0.85:
            world.finish(random.randrange(len(world.jobs)))
        elif world.train.boarding:
            world.take(world.train.depart())
    assert len({*world.branch, *world.returned}) == len(world.branch) + len(world.returned)
    assert {*world.branch, *world.returned, *withdrawn} == set(names)
    for name in world.returned:
        tried = (*world.blamed_on[name], name)
        assert world.fails(tried) or world.regresses(tried) or world.conflicts(tried)
