"""What the page's scripts can ask for. The browser sends text and opaque ids, and `chat/` checks each id."""

from ui.calls import batch, conversation, history, live

CALLS = conversation.CALLS | history.CALLS | batch.CALLS | live.CALLS
