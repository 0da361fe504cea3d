image: web:1
banner: open
password: hunter2
