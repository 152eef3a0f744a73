-- name: ratings
SELECT reply, is_good, correction, rated FROM ratings WHERE conversation = :conversation ORDER BY rated;

-- name: save_rating
INSERT INTO ratings (reply, conversation, is_good, correction, rated)
SELECT id, conversation, :is_good, :correction, :now FROM messages WHERE id = :reply AND conversation = :conversation
ON CONFLICT (reply) DO UPDATE SET is_good = :is_good, correction = :correction, rated = :now;

-- name: delete_rating
DELETE FROM ratings WHERE reply = :reply AND conversation = :conversation AND rated = ifnull(:rated, rated);

-- name: rated_conversations
SELECT id, owner, title, leaf, settings, pinned, updated, expires FROM conversations
WHERE id IN (SELECT conversation FROM ratings) ORDER BY updated;

-- name: rated_branches
WITH RECURSIVE branches (id) AS (
    SELECT reply FROM ratings WHERE conversation = :conversation
    UNION
    SELECT parent FROM messages JOIN branches USING (id) WHERE parent IS NOT NULL
)
SELECT id FROM branches JOIN messages USING (id) ORDER BY number;

-- name: delete_other_messages
DELETE FROM messages WHERE conversation = :conversation AND id NOT IN (SELECT value FROM json_each(:kept));

-- name: forget_other_files
DELETE FROM conversation_files WHERE conversation = :conversation AND attachment NOT IN (SELECT value FROM json_each(:kept));

-- name: mark_trimmed
UPDATE conversations SET leaf = :leaf, trimmed_for = expires, size = (
    SELECT total(length(parts) + ifnull(length(messages.reply), 0) + ifnull(length(delta), 0)) + total(length(tokens))
    FROM messages LEFT JOIN shown ON shown.reply = messages.id
    LEFT JOIN probabilities ON probabilities.reply = messages.id WHERE conversation = :conversation
) WHERE id = :conversation;
