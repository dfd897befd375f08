"""The train alone. Here a commit is the tuple of the candidates that it holds."""

from hypothesis import given, settings
from hypothesis import strategies as st

from greenline.gate.landing.train import Abandon, Arrive, Car, Regress, Stack, Train, Verify


class World:
    """Holds the train's jobs, and finishes them in whatever order the test chooses."""

    def __init__(self, fails=lambda commit: False, regresses=lambda commit: False, conflicts=lambda commit: False):
        self.fails, self.regresses, self.conflicts = fails, regresses, conflicts
        self.train, self.jobs, self.branch, self.returned = Train(), [], (), []
        self.verified, self.regressed, self.regressions, self.withdrawn = set(), set(), 0, set()
        self.blamed = set()

    def take(self, actions):
        for action in actions:
            if isinstance(action, Abandon):
                self.jobs = [job for job in self.jobs if not (isinstance(job, Verify) and job.car == action.car)]
            else:
                assert not (isinstance(action, Arrive) and self.withdrawn & {car.candidate for car in action.cars})
                self.jobs.append(action)

    def finish(self, at=0):
        match job := self.jobs.pop(at):
            case Stack():
                cars, conflicted, tip = [], [], self.branch
                for name in self.train.next_aboard:
                    if not self.conflicts((*tip, name)):
                        cars.append(Car(name, tip := (*tip, name)))
                    elif not cars:
                        conflicted.append(name)
                        self.blamed.add(name)
                self.take(self.train.stacked(cars, conflicted))
            case Verify(car=car):
                if ok := not self.fails(car.commit):
                    self.verified.add(car.commit)
                else:
                    self.blamed.add(car.candidate)
                self.take(self.train.verified(car, ok))
            case Regress(cars=cars, decides=decides):
                self.regressions += 1
                if ok := not self.regresses(cars[-1].commit):
                    self.regressed.add(cars[-1].commit)
                elif decides:
                    self.blamed.add(cars[-1].candidate)
                self.take(self.train.regressed(ok))
            case Arrive(cars=cars):
                for car in cars:
                    assert car.commit in self.verified
                    assert car.commit[:-1] == self.branch
                    self.branch = car.commit
                assert not cars or self.branch in self.regressed
                assert self.blamed.issuperset(job.returned)
                self.returned += job.returned
                self.take(self.train.arrived())

    def run(self, names):
        for name in names:
            self.take(self.train.offer(name))
        while self.jobs:
            self.finish()
        return self


def test_earlier_features_are_run_once_for_a_whole_train():
    world = World().run("abcdefgh")
    assert (world.branch, world.regressions) == (tuple("abcdefgh"), 1)


def test_those_behind_a_culprit_are_stacked_again_without_it():
    world = World(fails=lambda commit: "d" in commit).run("abcdef")
    assert (world.branch, world.returned) == (tuple("abcef"), ["d"])


def test_bisection_finds_who_broke_an_earlier_feature():
    world = World(regresses=lambda commit: "f" in commit).run("abcdefgh")
    assert (world.branch, world.returned) == (tuple("abcdegh"), ["f"])


def test_a_chance_failure_during_bisection_blames_nobody():
    tries = []
    world = World(regresses=lambda commit: tries.append(commit) or len(tries) == 1).run("abcdefgh")
    assert (world.branch, world.returned) == (tuple("abcdefgh"), [])


def test_a_conflict_with_a_car_that_never_lands_is_nobodys_fault():
    world = World(fails=lambda commit: "b" in commit, conflicts=lambda commit: {"b", "c"} <= set(commit)).run("abc")
    assert (world.branch, world.returned) == (("a", "c"), ["b"])


@settings(max_examples=300)
@given(st.randoms(use_true_random=True))
def test_the_branch_never_reaches_a_commit_that_was_not_verified(random):
    names = list("abcdefghijkl")

    def trouble():
        sets = [set(random.sample(names, random.randint(1, 2))) for _ in range(random.randint(0, 2))]
        return lambda commit: any(bad <= set(commit) for bad in sets)

    world, offered = World(trouble(), trouble(), trouble()), []
    while len(offered) < len(names) or world.jobs:
        if len(offered) < len(names) and (not world.jobs or random.random() < 0.5):
            offered.append(names[len(offered)])
            world.take(world.train.offer(offered[-1]))
        elif world.train.waiting and random.random() < 0.05:
            world.withdrawn.add(name := random.choice(world.train.waiting))
            world.take(world.train.withdraw(name))
        else:
            world.finish(random.randrange(len(world.jobs)))
    assert sorted([*world.branch, *world.returned, *world.withdrawn]) == names
    for name in world.returned:
        tried = [(*world.branch[:end], name) for end in range(len(world.branch) + 1)]
        assert any(world.fails(commit) or world.regresses(commit) or world.conflicts(commit) for commit in tried)
