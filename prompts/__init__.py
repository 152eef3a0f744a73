"""Messages to native formats, and replies to reasoning, text and boxes. Values in, values out."""
