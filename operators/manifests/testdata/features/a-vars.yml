name: demo
port: 6379
nested: {list: [zero, one], "7": seven}
flat.one: 1
flat.two: 2
replaced: {lost: true}
indirect: ((name))
supplied: from-a-file
