-- The auctions of category 10 whose sellers live in Oregon, Idaho or California.

CREATE TABLE q3 WITH (connector = 'stdout');

INSERT INTO q3
SELECT seller.name, seller.city, seller.state, a.id AS auction
FROM person seller JOIN auction a
  ON seller.id = a.seller AND seller.state IN ('OR', 'ID', 'CA') AND a.category = 10;
