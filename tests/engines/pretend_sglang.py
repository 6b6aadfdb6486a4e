"""Lets SGLang's layers run on the pretended H100."""

import pretend


def begin():
    pretend.begin()
