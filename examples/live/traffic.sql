-- psql repeats this ten times a second, until Ctrl-C.
insert into orders (customer_id, amount) values (1 + floor(random() * 2), round(random() * 100)) \watch 0.1
