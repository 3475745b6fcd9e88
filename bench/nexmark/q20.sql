-- Every bid in category 10, with all that is known of its auction.

CREATE TABLE q20 WITH (connector = 'stdout');

INSERT INTO q20
SELECT b.*, a.item, a.description, a.initial_bid, a.reserve, a.ts AS auction_ts, a.expires,
  a.seller, a.category, a.extra AS auction_extra
FROM auction a JOIN bid b ON a.id = b.auction AND a.category = 10;
