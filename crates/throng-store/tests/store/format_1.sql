-- A world as the first format kept it. Ann's token is "token".
CREATE TABLE migrations (version BIGINT PRIMARY KEY);
INSERT INTO migrations VALUES (1);
UPDATE counters SET value = 2 WHERE name = 'account';
INSERT INTO accounts VALUES (1, 'Ann', 'ann', 'hash', 1000), (2, 'Bot #1', 'bot #1', NULL, 1000);
INSERT INTO sessions VALUES ('3c469e9d6c5875d37a43f353d4f88e61fcf812c66eee3457465a40b0da4153e0', 1, 99999999999999);
INSERT INTO bodies (id, zone, x, fields) VALUES (1, 'plain', 7, '{"score":5}'), (2, NULL, 0, '{}');
INSERT INTO inventories VALUES (1, 3, '{"gold":20}');
