-- 100 such links. The server makes the rows itself, so none crosses the socket.
insert into links (code, url)
select
    substr(encode(int8send(code << 22), 'base64'), 1, 7),
    'https://news.example.com/articles/' || code || '/a-story-' || id || '?utm_source=weekly-letter'
from (
    select (random() * 4398046511103)::bigint as code, (1e18 + random() * 8e18)::bigint as id
    from generate_series(1, 100)
) as drawn
on conflict do nothing;
