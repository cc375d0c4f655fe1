import js from '@eslint/js';
import globals from 'globals';

export default [
  js.configs.recommended,
  {
    languageOptions: { globals: globals.browser },
    rules: {
      eqeqeq: 'error',
      'no-shadow': 'error',
      'no-var': 'error',
      'prefer-const': 'error',
      'max-len': ['error', { code: 120 }],
    },
  },
  {
    files: ['**/js/*.js'],
    rules: {
      'no-restricted-syntax': [
        'error',
        {
          selector: 'ImportDefaultSpecifier, ImportNamespaceSpecifier, ExportDefaultDeclaration',
          message: 'page.rs joins the modules into one scope, so import and export by name.',
        },
      ],
    },
  },
  { files: ['**/*.mjs'], languageOptions: { globals: globals.node } },
];
