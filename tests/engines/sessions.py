"""What a plugin's session says that it did."""


def served(session):
    return {work for _, work, who, _ in session.plan if who == "tilecast"}


def notes(session):
    return " | ".join(f"{work}: {note}" for _, work, _, note in session.plan)


def assert_checked(session, *works):
    """The self-check compared just these, found no true difference, and no call went back to the engine."""
    tallies = session.check.tallies
    assert set(tallies) == set(works), session.describe()
    assert not any(tally.different for tally in tallies.values()), session.check.describe()
    assert not session.declined
