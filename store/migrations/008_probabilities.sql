-- How likely the model found each token of a reply. See probabilities.py.
CREATE TABLE probabilities (
    reply TEXT PRIMARY KEY REFERENCES messages (id) ON DELETE CASCADE,
    tokens TEXT NOT NULL                -- JSON: [start, end, probability, [[alternative, probability], ...]] for each
);
CREATE TRIGGER probabilities_added AFTER INSERT ON probabilities BEGIN
    UPDATE conversations SET size = size + length(new.tokens)
    WHERE id = (SELECT conversation FROM messages WHERE id = new.reply);
END;
CREATE TRIGGER probabilities_replaced AFTER UPDATE ON probabilities BEGIN
    UPDATE conversations SET size = size + length(new.tokens) - length(old.tokens)
    WHERE id = (SELECT conversation FROM messages WHERE id = new.reply);
END;
