exec localc --norestore /home/user/accounts.ods
