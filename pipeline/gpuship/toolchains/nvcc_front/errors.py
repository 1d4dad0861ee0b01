"""Why a command was not carried out."""

MSVC_REMEDY = "Build this part on Windows with `compiler: msvc`, which runs nvcc itself."
REFUSAL = "Windows CUDA is built here by clang, which cannot take"


class FrontError(Exception):
    def __init__(self, message: str, remedy: str) -> None:
        super().__init__(message)
        self.message = message
        self.remedy = remedy


class RefusedError(FrontError):
    """nvcc would take it."""

    def __init__(self, what: str, other_remedy: str = "") -> None:
        super().__init__(f"{REFUSAL} {what}.", f"{MSVC_REMEDY} {other_remedy}".strip())


class ToolFailedError(Exception):
    """The tool has said why."""
