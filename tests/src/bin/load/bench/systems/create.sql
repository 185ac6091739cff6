-- One link, with a random code of 7 characters and a URL of about 100 bytes.
\set code random(0, 4398046511103)
\set id random(1000000000000000000, 9000000000000000000)
insert into links (code, url)
values (
    substr(encode(int8send(:code::bigint << 22), 'base64'), 1, 7),
    'https://news.example.com/articles/' || :code::bigint || '/a-story-' || :id::bigint || '?utm_source=weekly-letter'
)
on conflict do nothing;
