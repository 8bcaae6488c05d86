from verl.tools.function_tool import function_tool


@function_tool
def double(number: int) -> str:
    """Twice a number.

    Args:
        number: Any integer.
    """
    return str(2 * number)
