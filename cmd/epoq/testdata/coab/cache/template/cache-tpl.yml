name: cache
tags:
  site: (( grab secrets.site ))
