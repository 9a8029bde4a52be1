select c.city, sum(o.amount) as revenue
from shop.orders o
join shop.customers c on c.id = o.customer_id and c._is_current
where o._is_current
group by c.city
