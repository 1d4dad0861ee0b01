"""The two ways in which a run does not pass: the release has a fault, or this machine could not tell."""

_SHOWN_LINES = 12
_SHOWN_WIDTH = 300


class NotRunError(Exception):
    """This machine cannot run the test, for the reason given. It is never the release's fault."""


class FailedError(Exception):
    """The test failed, in the way given."""

    REMEDY = "Mend the program or the test. Nothing is published while a test fails."
    needs_newer_cpu = False

    def __init__(self, problem: str, output: str = "", remedy: str = "") -> None:
        super().__init__(problem)
        self.problem = problem
        self.output = output
        self.remedy = remedy or self.REMEDY
        self.explanation = ""  # what further runs have shown about its cause

    @property
    def reason(self) -> str:
        """The problem, the end of the output, and the explanation."""
        shown = self.output.strip().splitlines()[-_SHOWN_LINES:]
        lines = [self.problem, *(f"  {line[:_SHOWN_WIDTH]}" for line in shown), self.explanation]
        return "\n".join(filter(None, lines))


class NotStartedError(FailedError):
    """The program never began to run."""


class IllegalInstructionError(FailedError):
    """The program, or a child of it, met an instruction that the CPU lacks."""

    REMEDY = "It uses instructions past the promised CPU. Remove flags such as -mavx2, or promise a higher `cpu`."
    needs_newer_cpu = True


class TimedOutError(FailedError):
    """The program was still running at the test's time limit."""
