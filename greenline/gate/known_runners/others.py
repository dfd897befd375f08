"""Tools that start or surround a runner, and runners that have no hook."""

# These write JUnit XML into the checkout, unasked or where the project says so.
WRITE_XML = {"mvn", "mvnw", "gradle", "gradlew", "ctest"}

# These start a runner from settings that are not followed. The hooks reach it all the same.
START_RUNNERS = {"tox", "nox"}

SUMMARIES = (
    r"(?:\[\w+\] )?(?P<said>Tests run: [1-9]\d*,.*Skipped: \d+)$",  # Maven
    r"(?P<said>\d+% tests passed.*)",  # CTest
)

SETTINGS = {
    "tox": "tox.toml",
    "nox": "noxfile.py",
    "coverage": ".coveragerc",
    "ava": "ava.config.*",
    "karma": "karma.conf.*",
    "nyc": ".nycrc*",
    "c8": ".c8rc* .nycrc*",
}
