create table customers (id int primary key, city text);
create table orders (id serial primary key, customer_id int, amount numeric(8, 2));
insert into customers values (1, 'Oslo'), (2, 'Lima');
insert into orders (customer_id, amount) values (1, 30), (2, 20);
